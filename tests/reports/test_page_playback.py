"""Rendering and playback of report.html, in a headless browser."""

import shutil

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from bsscli.cli.main import bss
from bsscli.reports.result_page import write_page
from tests.support.audio_fixtures import FAST_FLAGS, load_report, read_audio_file, write_mixture

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HTML_INJECTION_NAME = '"><img src=x onerror=alert(1)>'
PLAYING_FILES = "[...document.querySelectorAll('audio')].filter(audio => !audio.paused)"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def result_directory(tmp_path_factory):
    """Write the page of a 20 s result that has a name with markup, known turns, an offset and damage."""
    path = write_mixture(tmp_path_factory.mktemp("page") / "talk.wav", references=True, seconds=20)
    CliRunner().invoke(bss, ["separate", str(path), *FAST_FLAGS.split(), "--ref-mic=own", f"--out={path.parent}"])
    directory = path.with_suffix("")
    report = load_report(directory) | {"input": HTML_INJECTION_NAME, "warnings": [HTML_INJECTION_NAME], "cost": []}
    report["sources"][1]["name"] = report["channel_names"][1] = HTML_INJECTION_NAME
    report["analysis"]["channels"][1] = {
        "offset_seconds": 1.5,
        "drift_ppm": -20,
        "damage": [{"kind": "gain", "start_seconds": 16, "end_seconds": 20, "gain_db": -6}],
    }
    turns = [(1, 0, 4), (2, 4, 8), (1, 12, 8)]
    (directory / "speakers.rttm").write_text(
        "".join(f"SPEAKER talk 1 {onset} {length} <NA> <NA> source_{n} <NA> <NA>\n" for n, onset, length in turns)
    )
    write_page(report, read_audio_file(path), directory)
    return directory


@pytest.fixture
def page(browser, result_directory, tmp_path):
    shutil.copytree(result_directory, tmp_path, dirs_exist_ok=True)
    unexpected_events = []
    with browser.new_page(offline=True) as page:
        for event in ("dialog", "pageerror"):
            page.on(event, lambda payload: unexpected_events.append(payload))
        page.on("request", lambda each: each.url.startswith(("file:", "data:")) or unexpected_events.append(each.url))
        page.goto((tmp_path / "report.html").as_uri())
        # At the lowest rate, a slow machine does not move the position beyond the tolerance of a test.
        page.evaluate("document.querySelectorAll('audio').forEach(audio => audio.playbackRate = 1 / 16)")
        yield page
    assert not unexpected_events


def get_position(page):
    return float(page.get_by_role("slider").first.get_attribute("aria-valuenow"))


def wait_until_playing(page, filename):
    """Return the playback position of `filename` in seconds, once it is the only file that plays."""
    page.wait_for_function(
        f"name => {PLAYING_FILES}.map(audio => audio.played.length && audio.getAttribute('src')) == name", arg=filename
    )
    return page.evaluate(f"{PLAYING_FILES}[0].currentTime")


def test_write_page_shows_the_result_as_text_without_loading_audio(page, result_directory):
    assert page.evaluate("[...document.querySelectorAll('audio')].map(audio => audio.readyState)") == [0] * 4
    assert page.inner_text("h1") == page.inner_text(".notice") == HTML_INJECTION_NAME
    assert page.locator("h3").all_inner_texts() == ["Source 1", HTML_INJECTION_NAME]
    assert page.locator("img").count() == 0
    assert "Bleed removed" in page.inner_text(".metrics")
    assert f"2 ({HTML_INJECTION_NAME})\t+1.5000 s\t-20.00 ppm" in page.inner_text(".clocks")
    assert "Gain change of -6.0 dB" in page.inner_text("table.damage")
    assert f"{load_report(result_directory)['sources'][1]['sdr']:.2f}" in page.inner_text(".scores")
    page.set_viewport_size({"width": 320, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_write_page_seeks_and_switches_at_one_position(page):
    page.get_by_role("slider").first.focus()
    for key, expected_seconds in [("End", 20), ("PageDown", 18), ("ArrowLeft", 17), ("Home", 0), ("ArrowRight", 1)]:
        page.keyboard.press(key)
        assert get_position(page) == expected_seconds
    page.keyboard.press("Space")
    assert wait_until_playing(page, "source_1.wav") == pytest.approx(1, abs=0.5)

    page.locator(".lane").nth(1).click()  # the center, at 10 s
    assert wait_until_playing(page, "source_2.wav") == pytest.approx(10, abs=0.5)
    page.keyboard.press("b")
    assert wait_until_playing(page, "mixture_mic2.wav") == pytest.approx(10, abs=0.5)

    page.get_by_role("button", name="Play", exact=True).click()
    assert page.evaluate(f"{PLAYING_FILES}.length") == 0
    page.get_by_role("slider").first.press("Home")
    page.get_by_role("radio", name="Before").first.check()
    page.get_by_role("button", name="Next turn of Source 1").click()
    assert wait_until_playing(page, "mixture.wav") == pytest.approx(12, abs=0.5)
    page.get_by_role("button", name="0:16.0").click()
    assert get_position(page) == pytest.approx(15, abs=0.5)


def test_write_page_reports_a_track_that_cannot_be_played(page, tmp_path):
    (tmp_path / "source_2.wav").write_bytes(b"not audio")
    page.locator(".lane").nth(1).click()
    expect(page.get_by_role("alert")).to_contain_text("cannot play source_2.wav")
    expect(page.locator(".transport")).to_contain_text("cannot be played")
    page.keyboard.press("b")
    page.keyboard.press("Space")
    assert wait_until_playing(page, "mixture_mic2.wav") == pytest.approx(10, abs=0.5)
