"""The quick mode of `readings.py`."""

from collections import Counter

from tests.differential import readings


def test_no_fix_departs_from_what_the_author_may_have_meant():
    verdicts = [verdict for template in readings.generate(30, seed=1) for verdict in readings.judge(template)]
    assert [verdict.mismatch for verdict in verdicts if verdict.figure in readings.HARMS] == []
    figures = Counter(verdict.figure for verdict in verdicts)
    assert min(figures["safe-fix-harmless"], figures["unsafe-fix-harmless"]) >= 5
