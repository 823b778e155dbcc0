"""The live view and the results, in Firefox."""

import http.client
import io
import signal

import numpy as np
import pytest
from PIL import Image

from e2e.support.browser import until
from e2e.support.common import release_only
from e2e.support.simulator import evaluate, openpi_server, results, running
from oracles.serving_clients import HOST

pytestmark = release_only


def assert_shows_three_blocks(png):
    """In the spectator's half, and in the policy's."""
    for half in np.hsplit(np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int), 2):
        assert all((2 * half[..., channel] - half.sum(2) > 50).sum() > 100 for channel in range(3))


def test_the_live_view_moves_and_is_only_for_this_machine(tmp_path, browser):
    flags = ["--env", "tabletop", "--output", tmp_path, "--episodes", 3000, "--workers", 2, "--watch"]
    with running("eval", "demo", *flags) as process:
        url = process.stderr.readline().removeprefix("Watch at ").strip()
        assert url.startswith(f"http://{HOST}:")
        browser.open(url)
        until(lambda: browser.value("[...document.images].map(image => image.naturalWidth)") == [640, 640])
        first = until(lambda: (png := browser.pixels("img")) and len(png) > 10000 and png)
        assert_shows_three_blocks(first)
        until(lambda: len(png := browser.pixels("img")) > 10000 and png != first)
        assert all("pick up the red block" in caption for caption in browser.texts("figcaption"))
        until(lambda: not browser.texts("#status")[0].startswith("0 of 3000"))

        foreign = http.client.HTTPConnection(url.split("/")[2])
        foreign.request("GET", "/frame/0", headers={"Host": "example.com"})
        assert foreign.getresponse().status == 403
        foreign.close()
        process.send_signal(signal.SIGTERM)
        until(lambda: "has ended" in browser.texts("#status")[0])


def test_the_results_page_has_the_scores_and_its_videos_play(tmp_path, browser):
    summary = results("demo", tmp_path, "--episodes", 6, "--videos", 1)
    browser.open((tmp_path / "index.html").as_uri())
    assert browser.texts("#score")[0].startswith(f"{summary['successes']} of 6")
    assert [text.split(",")[0] for text in browser.texts("#tasks .rate")] == [
        f"{task['successes']} of 2" for task in summary["tasks"]
    ]
    assert ("for a success on average" in browser.texts("#timing")[0], "mujoco" in browser.texts("body")[0]) == (
        True,
        False,
    )
    browser.value("document.querySelector('summary').click()")
    assert all(word in browser.texts("#settings")[0] for word in ("mujoco", "3.2.3", "f32", "replan"))
    until(lambda: browser.value("[...document.querySelectorAll('video')].map(one => one.videoWidth)") == [640] * 3)
    frames = summary["results"][0]["steps"] + 1
    assert browser.value("document.querySelector('video').duration") == pytest.approx(frames / 10, abs=0.01)
    browser.value("document.querySelector('video').play()")
    until(lambda: browser.value("document.querySelector('video').currentTime") > 0.3)
    assert not browser.texts("#crashes")


def test_a_servers_words_stay_text(tmp_path, browser):
    words = "<img src=x onerror=document.title=1></table>&amp;"
    with openpi_server(lambda _: words) as (url, _):
        assert evaluate(url, tmp_path, "--episodes", 1, "--cameras", words).returncode == 3
    browser.open((tmp_path / "index.html").as_uri())
    browser.value("document.querySelector('summary').click()")
    assert all(words in browser.texts(part)[0] for part in ("#crashes", "#settings"))
    assert browser.value("document.images.length") == 0
