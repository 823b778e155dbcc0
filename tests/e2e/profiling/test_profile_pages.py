"""The reports, in Firefox and as CSV."""

import csv
import functools
import http.server
import importlib
import io
import threading

import numpy as np
import pytest
from PIL import Image

from e2e.support.browser import until
from e2e.support.common import BUILD, assert_refused, release_only, sinew
from e2e.support.profiles import Kineto

HOSTILE = [
    "<script>window.hacked=1</script>",
    "</script><img src=x onerror='window.hacked=1'>",
    "=1+1",
    "-2+3",
    "\x1b[2J",
]


@pytest.fixture
def trace(tmp_path):
    trace = Kineto().step(0, 0, 1000).memory(0, 1, 1 << 20, 4 << 20).memory(500, 1, 3 << 20, 4 << 20)
    for i, name in enumerate(HOSTILE):
        trace.operator(name, 200 * i, 100 - i, kernel=name)
    return trace.save(tmp_path / "<b>.json")


def save(folder, *arguments):
    result = sinew(*arguments, "-o", folder)
    assert result.returncode == 0, result.stderr
    return result


def test_names_stay_text_in_csv_and_the_terminal(trace, tmp_path):
    assert "\x1b" not in save(tmp_path / "out", "analyze", trace).stdout
    rows = list(csv.DictReader((tmp_path / "out/analysis-operators.csv").open(newline="")))
    assert [row["type"] for row in rows] == [*HOSTILE[:2], "'=1+1", "'-2+3", HOSTILE[4]]
    assert float(rows[0]["total_us"]) == 100


def test_an_output_that_cannot_be_made_is_refused_first(trace):
    assert_refused(sinew("analyze", trace, "-o", trace / "out"), "cannot be made")


def wait_for_drawing(browser):
    until(lambda: browser.value("window.timeline?.scale > 0 && !timeline.frame"))


def in_view(browser):
    add = "block => all.push([block.start, block.duration, timeline.all[0].events.nameOf(block.code)])"
    return browser.value(f"(all => (timeline.all[0].forEachBlock({add}), all))([])")


def details(browser):
    return dict(zip(browser.texts("#details b"), browser.texts("#details span"), strict=True))


def search(browser, text):
    """Types the text, presses Enter, and returns the details of the match."""
    before = details(browser)
    events = "new Event('input'), new KeyboardEvent('keydown', {key: 'Enter'})"
    browser.value(f"(timeline.search.value = {text!r}, [{events}].forEach(one => timeline.search.dispatchEvent(one)))")
    until(lambda: details(browser) != before)
    wait_for_drawing(browser)
    return details(browser)


def two_layers(rank, delay=0):
    trace = Kineto(rank).step(0, 0, 1000).host("model.py(7): forward", 5, 900, "python_function")
    for start, shapes in ((10, [[2, 3], [3, 4]]), (500, [[8, 8], [8, 8]])):
        trace.host("aten::mm", start, 50, **{"Input Dims": shapes}).kernel(
            "gemm", start + 90 + delay, 100, launch=start + 20
        )
    return trace


def test_working_in_the_timeline(browser, tmp_path):
    save(tmp_path, "analyze", two_layers(0).save(tmp_path / "t.json"))
    browser.open((tmp_path / "analysis.html").as_uri())
    wait_for_drawing(browser)
    assert browser.value("timeline.all[0].arrows.map(one => [one.launch, one.start])") == [
        [30e3, 100e3],
        [520e3, 590e3],
    ]
    assert [search(browser, "GEM")["Shapes"] for _ in range(3)] == ["2,3;3,4", "8,8;8,8", "2,3;3,4"]
    assert details(browser)["Stack"].splitlines() == ["cudaLaunchKernel", "aten::mm", "model.py(7): forward"]

    browser.value("timeline.show(0, 1e6)")
    wait_for_drawing(browser)
    browser.value(
        """(one => {
          const box = one.canvas.getBoundingClientRect();
          const at = {clientX: box.left + one.xOf(650e3), clientY: box.top + 7};
          ["pointermove", "click"].forEach(kind => one.canvas.dispatchEvent(new PointerEvent(kind, at)));
        })(timeline.all[0])"""
    )
    assert (browser.texts("#tooltip"), details(browser)["Shapes"]) == (["100 µs: gemm"], "8,8;8,8")

    # The device idles from 200 to 590 µs.
    browser.value("document.querySelector('.advice button').click()")
    assert browser.value("[timeline.chosen.block, timeline.from < 200e3, timeline.to > 590e3]") == [
        {"start": 200e3, "duration": 390e3},
        True,
        True,
    ]
    assert "Overlapped" not in browser.texts("#steps th")


def test_ranks_side_by_side_share_a_clock(browser, tmp_path):
    two_layers(0).save(tmp_path / "in/0.json")
    two_layers(1, delay=40).host("early", -300, 10).save(tmp_path / "in/1.json")
    save(tmp_path, "analyze", tmp_path / "in")
    browser.open((tmp_path / "analysis.html").as_uri())
    wait_for_drawing(browser)
    assert [search(browser, "gemm")["Time"].split()[3] for _ in range(2)] == ["0.400000", "0.440000"]
    assert browser.value("document.querySelectorAll('.events').length") == 2


def test_the_comparisons_chart(browser, tmp_path):
    before = Kineto().step(0, 0, 1000).operator("aten::mm", 0, 600).operator("aten::mul", 700, 10)
    after = Kineto().step(0, 0, 800).operator("aten::mm", 0, 300).operator("aten::mul", 700, 18)
    save(tmp_path, "compare", before.save(tmp_path / "a.json"), after.save(tmp_path / "b.json"))
    browser.open((tmp_path / "comparison.html").as_uri())
    assert browser.texts("#changes b") == ["-300 µs", "+8 µs", "+92 µs"]
    widths = browser.value("[...document.querySelectorAll('#changes i')].map(one => one.getBoundingClientRect().width)")
    assert widths[2] / widths[0] == pytest.approx(92 / 300, abs=0.01)


def test_the_page_over_a_port(browser, trace, tmp_path):
    save(tmp_path / "out", "analyze", trace, "-bp", trace)
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser.open(f"http://127.0.0.1:{server.server_port}/out/analysis.html")
        wait_for_drawing(browser)
        server.shutdown()
    assert set(requests) - {"/favicon.ico"} == {"/out/analysis.html"}
    assert browser.texts("#operators tbody td:first-child") == HOSTILE
    assert set(browser.texts("#compared-kernels tbody td:first-child")) == set(HOSTILE)
    assert browser.value("[window.hacked, document.images.length, document.scripts.length]") == [None, 0, 2]
    assert browser.texts("h1")[0].endswith("<b>.json")
    assert "host-bound" in browser.texts(".advice")[0]
    for canvas in (".events", ".curve"):
        colours = np.asarray(Image.open(io.BytesIO(browser.pixels(canvas))).convert("RGB")).astype(int)
        assert (np.ptp(colours, axis=2) > 50).sum() > 100, canvas

    browser.value(
        "document.querySelectorAll('#operators th')[2].click() || document.querySelectorAll('#operators th')[2].click()"
    )
    assert browser.texts("#operators tbody td:first-child") == HOSTILE[::-1]
    assert [402_000, 98_000, "=1+1"] in in_view(browser)
    wheel = "new WheelEvent('wheel', {deltaY: -1, clientX: 400, cancelable: true})"
    browser.value(f"[...Array(20)].forEach(() => timeline.all[0].canvas.dispatchEvent({wheel}))")
    assert browser.value("timeline.to - timeline.from") == pytest.approx(1e6 / 1.3**20)


@release_only
def test_a_long_timeline_shows_an_overview_and_single_events_when_zoomed(browser, tmp_path):
    count = 400_000
    lines = (
        f'{{"ph":"X","cat":"kernel","name":"k{i % 7}","pid":0,"tid":7,"ts":{3 * i},"dur":2}},' for i in range(count)
    )
    (tmp_path / "long.json").write_text("[" + "".join(lines) + "]")
    save(tmp_path, "analyze", tmp_path / "long.json")
    browser.open((tmp_path / "analysis.html").as_uri())
    wait_for_drawing(browser)
    assert browser.value("timeline.all[0].events.overview.count") < count / 2
    assert (
        browser.value(
            "timeline.all[0].events.overview.codes.reduce((sum, code) => sum + (code % 2 ? (code - 1) / 2 : 1), 0)"
        )
        == count
    )
    first = 333_333
    browser.value(f"timeline.show({3000 * first}, {3000 * (first + 2) - 1})")
    expected = [[3000 * i, 2000, f"k{i % 7}"] for i in (first, first + 1)]
    assert until(lambda: in_view(browser) == expected)
    browser.value("timeline.choose(timeline.all[0], {start: 1e9, duration: 1})")
    assert search(browser, "k3")["Time"].endswith("from 1000.008000 ms")


@release_only
def test_inline_in_a_notebook(browser, trace, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "site")
    package = importlib.import_module("sinew")
    result = package.analyze(trace)
    assert result["computing_us"] == 490
    assert package.compare(trace, trace)["ratio"] == 1
    with pytest.raises(package.Error, match="absent"):
        package.analyze(tmp_path / "absent")
    (tmp_path / "cell.html").write_text(f"<meta charset=utf-8>{result._repr_html_()}")
    browser.open((tmp_path / "cell.html").as_uri())
    browser.enter_frame()
    wait_for_drawing(browser)
    assert browser.texts("#operators tbody td:first-child") == HOSTILE
