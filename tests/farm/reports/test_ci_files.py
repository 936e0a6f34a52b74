from xml.etree import ElementTree

from markdown_it import MarkdownIt

from clfarm_farm.reports import junit, markdown
from tests.support.results import device, nights, row

ODD = "<b>&]]>`x` ```\n# [a](b) @all |\x1b[31m\x00\ud800"


def odd_report():
    on = device(ODD)
    failed = row(ODD[:-1], on, source="2", errors=[ODD])
    return nights(row(ODD[:-1], on), failed, obstacles=[ODD], logs={failed.build.id: ODD})


def test_junit_fails_what_broke_or_regressed_and_errs_on_what_did_not_run():
    before = [row(name) for name in ("good", "broken", "spilling", "absent")]
    after = [
        *(row("good", warnings=["w"]), row("broken", errors=["e"])),
        *(row("spilling", spills=4), row("absent", status="lost")),
    ]
    root = ElementTree.fromstring(junit.render(nights(before, after)))
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["4", "2", "1"]
    cases = {case.get("name"): [part.tag for part in case] for case in root.iter("testcase")}
    assert cases == {
        "good": ["system-out"],
        "broken": ["failure"],
        "spilling": ["failure", "system-out"],
        "absent": ["error"],
    }
    assert "broken.cl:3:1: error: e" in root.find(".//testcase[@name='broken']/failure").text


def test_names_and_logs_stay_text_in_junit():
    root = ElementTree.fromstring(junit.render(odd_report()).encode())
    assert root.find(".//b") is None
    assert root.find(".//system-out").text.startswith("<b>&]]>`x` ```\n# [a](b) @all |\\x1b")


def test_names_and_logs_stay_text_in_markdown():
    tokens = MarkdownIt().parse(markdown.render(odd_report()).encode().decode())
    parts = [part for token in tokens for part in token.children or [token]]
    assert {part.type for part in parts if "@all" in part.content} == {"code_inline", "fence"}
    assert not {"html_inline", "html_block", "link_open"} & {part.type for part in parts}


def test_markdown_stays_under_the_megabyte_that_a_ci_summary_may_be():
    failing = [row(f"p{n}", errors=["e" * 500] * 20) for n in range(2000)]
    text = markdown.render(nights(row(), failing))
    assert "and 1,950 more" in text
    assert len(text.encode()) < 2**20
