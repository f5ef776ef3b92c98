import pytest

from gradpath.results import Severity
from tests.support.marks import split_marks, unmet
from tests.support.reports import crash, report_of

RAISES = "a()\nb()  # raises: no-graph\n"
MISSES = "b()  # misses: no-graph, because the cause is unseen"
FALSE_ERROR = "b()  # false error: no-graph, because it warns, and raises"
FALSE_WARNING = "b()  # false warning: graph-leak, because of a guess"


@pytest.mark.parametrize(
    ("source", "findings", "faults"),
    [
        (RAISES, [crash("no-graph", 2), crash("needless-graph", 1, Severity.INFO)], []),
        (RAISES, [], ["missing"]),
        (RAISES, [crash("no-graph", 1)], ["missing", "unexpected"]),
        (RAISES, [crash("freed-graph", 2)], ["missing", "unexpected"]),
        (RAISES, [crash("no-graph", 2, Severity.WARNING)], ["missing", "unexpected"]),
        (RAISES, [crash("no-graph", 2), crash("no-graph", 2)], ["2"]),
        ("a()  # cause\nb()  # raises: no-graph", [crash("no-graph", 2)], ["no"]),
        ("b()  # cause; raises: no-graph (warning)", [crash("no-graph", 1, Severity.WARNING)], []),
        (MISSES, [], []),
        (MISSES, [crash("no-graph", 1)], ["relabel"]),
        (MISSES, [crash("no-graph", 1, Severity.WARNING)], ["relabel"]),
        (MISSES, [crash("freed-graph", 1)], ["unexpected"]),
        (FALSE_ERROR, [crash("no-graph", 1)], []),
        (FALSE_ERROR, [], ["relabel"]),
        (FALSE_ERROR, [crash("no-graph", 1, Severity.WARNING)], ["relabel", "unexpected"]),
        (FALSE_WARNING, [crash("graph-leak", 1, Severity.WARNING)], []),
        (FALSE_WARNING, [], ["relabel"]),
        ("b()  # warns: graph-leak", [], ["missing"]),
    ],
)
def test_a_report_must_match_the_marks(source, findings, faults):
    plain, marks = split_marks({"main.py": source})
    assert "#" not in plain["main.py"]
    assert [fault.split()[0] for fault in unmet(marks, report_of(*findings))] == faults


@pytest.mark.parametrize(
    "comment",
    [
        "# raises no-graph",
        "# raises: no-grahp",
        "# raises: graph-leak",
        "# warns",
        "# misses: no-graph",
        "# warns: graph-leak, because it does",
    ],
)
def test_a_mistyped_mark_is_refused(comment):
    with pytest.raises(ValueError, match=r"malformed|does not take"):
        split_marks({"main.py": f"b()  {comment}"})
