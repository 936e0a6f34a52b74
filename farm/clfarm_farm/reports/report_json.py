"""A report as the JSON that scripts read: a submission's, with the verdict and the changes."""

from msgspec.structs import asdict

from clfarm_farm.builds.build_json import Document, of_result
from clfarm_farm.reports.report import Report


def of_report(report: Report) -> Document:
    builds: Document = {"submission": None, "builds": []}
    if report.result:
        builds = of_result(report.result, report.disagreements)
    return builds | summary(report)


def summary(report: Report) -> Document:
    comparison = report.comparison
    return {
        "submission": report.result and report.result.submission.id,
        **report.facts,
        "verdict": report.verdict,
        "headline": report.headline,
        "problems": report.problems,
        "notes": report.remarks,
        "against": comparison and comparison.against,
        "changes": [
            asdict(change)
            | {"device": report.titles[change.fingerprint], "regression": change.regression}
            for change in report.changes
        ],
        "device_changes": [asdict(change) for change in (comparison.devices if comparison else ())],
    }
