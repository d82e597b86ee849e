"""Markdown, as a renderer shows it."""

import random
import re

import polars as pl
import pytest
from markdown_it import MarkdownIt

from plmetrics.present import markdown
from tests.commands import call
from tests.monitors import AUC_RULE, make_log, write

ODD = [
    *("a|b", r"a\|b", "`c`", "``@a``", "[x](http://e.test)", "![i](x)", "<b>x</b>", "<!--", "&amp;", "**b** _i_ ~~s~~"),
    *(
        "https://e.test/a_b_?c=1&d",
        "www.e.test",
        "example.com.",
        "me@example.com",
        "@team/all",
        "#123",
        "a/b#1",
        "GH-7",
    ),
    *("# h", "- l", "+ l", "1. l", "2) l", "> q", "---", "===", "```", "[a]: b", "[ ] do", "$x$", ":smile:", "end\\"),
]
BLOCKS = {"paragraph", "inline", "bullet_list", "list_item", "table", "thead", "tbody", "tr", "th", "td"}


def shown(source, allowed=()):
    """The text of each line or cell, which must hold no markup and nothing that a site would link."""
    texts = []
    for block in MarkdownIt("gfm-like").parse(source):
        assert re.sub("_(open|close)$", "", block.type) in BLOCKS, source
        if block.type == "inline":
            assert {one.type for one in block.children} <= {"text", "code_inline", *allowed}, source
            prose = " ".join(one.content for one in block.children if one.type == "text")
            assert not re.search(r"@|#\d|://|www\.|GH-\d|:smile:", prose), source
            texts.append("".join(one.content for one in block.children))
    return texts


def test_text_stays_text_in_a_line_and_in_a_cell():
    rng = random.Random(0)
    texts = [*ODD, *("".join(rng.choices(ODD, k=3)) for _ in range(150))]
    assert shown("\n".join(f"- {markdown.line(text)}" for text in texts)) == texts
    assert shown(markdown.table(pl.DataFrame({"<a>|": texts, "n": 1})))[::2] == ["<a>|", *texts]


def test_line_breaks_are_spelled_out_and_plain_words_are_left_alone():
    assert shown(markdown.line("    a\n\n# b\r\u202e")) == [r"a\n\n# b\r\u202e"]
    plain = "roc_auc fell by 0.05 (95%) at 2026-02-02 08:00:00, in g = a."
    assert markdown.line(plain) == plain


@pytest.mark.parametrize("middle", ["x", "&", "\0", "@a "])
def test_long_text_keeps_both_ends(middle):
    written = markdown.line(f"start {middle * 5000} end", 200)
    assert len(written) <= 200
    assert re.fullmatch("start .+….+ end", shown(written)[0])


@pytest.mark.slow
def test_a_verdict_keeps_its_exit_code_and_its_segments_names(tmp_path):
    name = "@team|[x](http://e.test) <b>#12"
    rules = write(tmp_path, make_log(size=200, drop=0.4, segments=(name, "b")), f'{AUC_RULE}\nname = "*a*|b"')
    done = call("check", rules, "--format", "markdown")
    texts = shown(done.stdout, ("strong_open", "strong_close"))
    assert (done.returncode, texts[0][:9], texts[1]) == (1, "Degraded.", "Why")
    assert any(name in text for text in texts)
    assert "*a*|b" in texts
    saved = call("check", rules, "--output", tmp_path / "verdict.md")
    assert (saved.returncode, saved.stdout[:9]) == (1, "Degraded.")
    assert (tmp_path / "verdict.md").read_text(encoding="utf-8") == done.stdout


def test_a_rule_that_only_warns_is_listed_and_counted(tmp_path):
    log = make_log(size=100).with_columns(x=pl.lit(None, pl.Float64))
    rules = write(tmp_path, log, 'metric = "missing_share"\nmax = 0.1\ncolumns = "x"\nwarn = true')
    done = call("check", rules, "--format", "markdown")
    texts = shown(done.stdout, ("strong_open", "strong_close"))
    assert (done.returncode, texts[0][:5], texts[1]) == (0, "Pass.", "Warnings")
    assert texts[texts.index("warned") + 6] == "4"


def test_a_long_verdict_is_bounded(tmp_path):
    rules = [f'metric = "missing_share"\nmax = 0.1\ncolumns = "x"\nname = "{"&" * 900}{i}"' for i in range(30)]
    log = make_log(size=100, segments=("<" * 900, "b")).with_columns(x=pl.lit(None, pl.Float64))
    done = call("check", write(tmp_path, log, *rules), "--format", "markdown")
    assert (done.returncode, len(done.stdout) < 40_000) == (1, True)
    assert done.stdout.endswith("|\n\n5 more, which --format json lists.\n")


def test_any_table_can_be_markdown(tmp_path):
    pl.DataFrame({"g": "a|b", "y": [1.0, 3.0], "p": [2.0, 1.0]}).write_csv(tmp_path / "log.csv")
    command = ["regression", "log.csv", "--truth", "y", "--pred", "p", "--by", "g", "--metrics", "mae"]
    printed = call(*command, "--format", "markdown", cwd=tmp_path).stdout
    cells = shown(printed)
    row = dict(zip(cells[: len(cells) // 2], cells[len(cells) // 2 :], strict=True))
    assert (row["g"], row["n"], float(row["mae"])) == ("a|b", "2", 1.5)
    assert call(*command, "--output", "out.md", cwd=tmp_path).stdout == ""
    assert (tmp_path / "out.md").read_text() == printed
