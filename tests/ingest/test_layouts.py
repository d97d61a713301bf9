"""A text file gives the right rows, or a refusal that names the cause and what settles it."""

import gzip

import pytest

from acu_spark.errors import AcuError
from acu_spark.ingest import delimited
from acu_spark.ingest.layout import Hints
from tests.ingest.reading import CASES, PLAIN, checked, listed, ratings, saved

BY_NUMBER = {"user_column": "2", "item_column": "3", "rating_column": "4"}


def lines(line, header=None):
    return "\n".join([header] * (header is not None) + [line.format(*row) for row in PLAIN])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.csv", {}),
        ("aligned.txt", {}),
        ("typed.inter", {}),
        ("numbered-header.csv", {}),
        ("numbered-header.csv", {"user_column": "0", "item_column": "1", "rating_column": "2"}),
        ("plain.csv", {"user_column": "1", "item_column": "2", "rating_column": "3"}),
        ("headerless-index.csv", BY_NUMBER),
        ("type-rows.tab", {"header": 3, "rating_column": "liking"}),
        ("stray-quote-open.tsv", {"quote": "none"}),
    ],
)
def test_cases_that_hold_the_plain_ratings(name, options):
    assert ratings(CASES / name, **options) == PLAIN


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (lines("{}^{}^{}", "user^item^rating"), {"delimiter": "^"}),
        (lines("{}\t{}\t{}"), {"delimiter": "tab", "header": "no"}),
        (lines("'{}','{}',{}", "'user','item','rating'"), {"quote": "single"}),
        (lines('"{}" "{}" {}', '"user" "item" "rating"'), {}),
        (lines('"{}" , "{}" , {}', '"user" , "item" , "rating"'), {}),
        (lines("{},{},{}", "V1,V2,V3"), {}),
        (lines("9,{},{},{}", ",0,1,2"), {}),
        (lines("{} {} {}", "% bip weighted\n% 180 30 12"), {}),
        (lines('{},{},{},"a \\"b\\", c"', "user,item,rating,note"), {}),
        (lines('{}\t{}\t{}\t"Big" deal, 7"', "user\titem\trating\tnote"), {}),
        (lines('"one\ntwo",{},{},{}', "note,user,item,rating"), {}),
        (lines('{},{},{},"one\n1,2,3,4"', "user,item,rating,note"), {"quote": "double"}),
        (lines("x,{},{},{}", "a1,b1,c1,d1"), BY_NUMBER),
    ],
)
def test_other_forms_of_the_plain_ratings(tmp_path, content, options):
    assert ratings(saved(tmp_path, "a.txt", content), **options) == PLAIN


@pytest.mark.parametrize("feedback", ["auto", "implicit"])
@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("stray-quote-open.tsv", "a quote is not closed.*--quote none"),
        ("type-rows.tab", "more of the header. Skip it with --header 3"),
        ("wide.csv", "no header.*a row of its own"),
        ("headerless-index.csv", "only numbers the rows.*--user-column 2"),
        ("blocks", "in blocks: the line '1:'"),
        ("blocks-per-item", "in blocks"),
        ("null-words.csv", "20 bad rows.*no user id"),
    ],
)
def test_cases_that_are_refused(name, reason, feedback):
    with pytest.raises(AcuError, match=reason):
        ratings(CASES / name, feedback=feedback)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ((CASES / "one-na.csv").read_text(), "'grade' could be"),
        ((CASES / "events.csv").read_text(), "'event' could be"),
        (lines("{},{},True", "user,item,liked"), "'liked' could be"),
        (lines("{},{},{} stars", "user,item,verdict"), "'verdict' could be"),
        (lines("{},{},\n{},1,", "user,item,grade") + "\n1,1,5", "'grade' could be"),
        (lines("{},{},{},3,1"), "wide table"),
        (lines("{},{},{}", "user,1,2"), "known as the item"),
        (lines('{},"{} 4 {}0"', "user,item") + "\n1,2 3", "holds lists"),
        (lines("{}\t{},{},7"), "holds lists"),
        ("1 2 3\n2 3 4 5 6\n3 1\n4 1 2 3\n", "like lists of items"),
        (lines("u{},i{}", "user,item\nstring,string"), "--header 2"),
        ("1,2,3\n" + lines("{},{},{}", "user,item,rating"), "above its header"),
        ("0,1,2\n0,5,3\n1,5,4\n", "--header yes or --header no"),
        ("ann,up\nbob,heat\n", "--header no"),
        ("user^item^rating\n1^2^3\n", "--delimiter"),
        ('user,item,rating,note\n1,1,3,"a\n2,2,4,b\n3,3,5,7"\n', "3 bad rows.*look like rows"),
        ('user,item,rating,"note\n1,1,3,a\n2,2,4,7"\n3,3,5,c\n', "header.*look like rows"),
        ("user  item  rating  ts\n1           4       1500000000\n", "fewer fields"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, content, reason):
    with pytest.raises(AcuError, match=reason):
        ratings(saved(tmp_path, "a.csv", content))


def test_true_and_false_are_ratings_once_named(tmp_path):
    path = saved(tmp_path, "a.csv", "user,item,liked\n1,1,TRUE\n1,2,false\n")
    assert ratings(path, rating_column="liked") == [(1, 1, 1), (1, 2, 0)]


def test_a_late_field_may_span_lines():
    assert len(ratings(CASES / "late-multiline-plain.csv")) == 360


def test_numbered_columns_keep_the_time():
    found = ratings(CASES / "item-first.csv", item_column="1", user_column="2", rating_column="3")
    assert found[:2] == [("U001", "P002", 1, 1.7e9), ("U001", "P002", 4, 1.6e9)]


def test_a_huge_field_is_refused(tmp_path):
    content = b"user,item,rating\n1,2,3\n1," + b"x" * 100_000_000 + b",3\n"
    with pytest.raises(AcuError, match=r"Line 3 of .* too long"):
        checked(saved(tmp_path, "a.csv.gz", gzip.compress(content, 1)))


@pytest.mark.parametrize(
    ("line", "route"),
    [("1,2,3,1500000000", "csv"), ("1,2,3,fine", "lines"), ('"1","2",3,"a, b"', "lines")],
)
def test_a_large_clean_file_can_be_split(tmp_path, monkeypatch, line, route):
    monkeypatch.setattr(delimited, "HEAD_SIZE", 0)
    path = saved(tmp_path, "a.csv", "user,item,rating,more\n" + f"{line}\n" * 10_000)
    (group,) = delimited.groups_of([str(path)], Hints("ratings", {}), "utf-8")
    assert group.route == route


@pytest.mark.parametrize(
    ("name", "options", "fourth"),
    [
        ("items.csv", {"item_column": "2"}, ("4", "Title 4", None)),
        ("items-plural-id.tsv", {}, ("4", "Title 4", ["Drama"])),
        ("items-url.tsv", {}, ("4", "Band 4", None)),
        ("backslash-items.csv", {}, ("4", 'The "Long" Way; and back', None)),
        ("typed.item", {}, ("4", "Title 4", ["Drama"])),
        ("stray-quote-items.tsv", {"quote": "none"}, ("4", "Title 4", None)),
        ("ml", {"encoding": "latin-1"}, ("4", "Café 4 (1990)", ["Children's"])),
    ],
)
def test_cases_of_items(name, options, fourth):
    found = listed(CASES / name, **options)
    assert (len(found), found[3]) == (12, fourth)


def test_a_stray_quote_among_items_is_refused():
    with pytest.raises(AcuError, match=r"Line 4 of .*Open ended.*--quote none"):
        listed(CASES / "stray-quote-items.tsv")


def test_a_title_is_no_header(tmp_path):
    found = listed(saved(tmp_path, "a.csv", "1.0,Heat\n2.0,Game\n3.0,Up\n"))
    assert found == [("1", "Heat", None), ("2", "Game", None), ("3", "Up", None)]
