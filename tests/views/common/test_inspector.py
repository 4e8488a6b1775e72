"""The inspector's facts."""

from runglass.views.common.inspector import Facts


def painted_lines(facts, width):
    layouts = [layout for layout, _ in facts._layouts(width)[0]]
    lines = [(each.text(), each.lineAt(n)) for each in layouts for n in range(each.lineCount())]
    return [text[line.textStart() :][: line.textLength()] for text, line in lines]


def test_a_long_key_breaks_between_its_words_and_is_copied_whole(qapp):
    facts = Facts([("train_samples_per_second", "a value that wants much room")])
    for width in range(200, 300, 10):
        first, second, *_ = (line.replace("\u200b", "") for line in painted_lines(facts, width))
        assert first in ("train_", "train_samples_", "train_samples_per_")
        assert second.endswith(("_", "second"))
    assert facts.text().startswith("train_samples_per_second: ")
