"""A report as JUnit XML: a suite for each device, and a case for each program."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from clfarm.text import one_line, printable
from clfarm_farm.builds import wording
from clfarm_farm.builds.result import Row
from clfarm_farm.reports.readings import has_run
from clfarm_farm.reports.report import Report


def render(report: Report) -> str:
    root = Element("testsuites", name=one_line(report.title))
    if report.obstacles:
        suite = SubElement(root, "testsuite", name="clfarm")
        for obstacle in map(one_line, report.obstacles):
            case = SubElement(suite, "testcase", classname="clfarm", name=obstacle)
            SubElement(case, "error", message=obstacle)
    suites = {k: SubElement(root, "testsuite", name=one_line(t)) for k, t in report.titles.items()}
    for row in report.rows:
        _add_case(suites[row.entry.fingerprint], row, report)
    for group in (root, *root):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            group.set(name, str(sum(1 for _ in group.iter(tag))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _add_case(suite: Element, row: Row, report: Report) -> None:
    build = row.build
    case = SubElement(suite, "testcase", classname=suite.attrib["name"])
    case.attrib |= {"name": one_line(row.entry.name), "time": f"{build.seconds_to_build:.3f}"}
    changes = report.changes_of(row)
    said = [change.sentence for change in changes]
    if not has_run(row):
        SubElement(case, "error", type=build.status, message=f"it did not run: {build.status}")
    elif not row.acceptable or any(change.regression for change in changes):
        lines = said if row.acceptable else [*said, report.explain(row)]
        kind = changes[0].kind if changes else build.status
        message = one_line(lines[0].partition("\n")[0])
        SubElement(case, "failure", type=kind, message=message).text = printable("\n".join(lines))
        said = []
    warnings = [wording.diagnostic(m) for m in row.messages() if m.severity == "warning"]
    output = [*said, *warnings, *row.warnings(), report.logs.get(build.id, "")]
    if text := printable("\n".join(output)).strip():
        SubElement(case, "system-out").text = text
