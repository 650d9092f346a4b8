from hypothesis import given
from hypothesis import strategies as st

from models.findings import FrameResult, Light, Status
from service.clinical.tracking import MOST_OVERVIEW_FRAMES, Tracker, sample_step
from tests.support.studies import finding, seen

BLURRED = FrameResult(Status.SKIPPED, "blurred")


def at(x, size=80, p=0.02, look=0):
    return finding(p, box=(x, 100, size, size), look=look)


def tracks(frames):
    """The key frames of each track, for frames sampled five times a second and numbered from 0."""
    tracker = Tracker(other_lesion=0.5)
    for number, frame in enumerate(frames):
        tracker.see(frame, number, number / 5)
    tracker.end()
    return [tracker.closed[number] for number in sorted(tracker.closed)]


def test_a_moving_polyp_is_one_track_shown_at_its_clearest():
    frames = [seen(at(100 + 40 * n, size=120 if n == 6 else 80)) for n in range(10)]
    assert tracks(frames) == [{6}]


def test_flickers_are_no_track_even_in_one_place():
    assert tracks([seen(at(100))] * 2 + ([seen()] * 6 + [seen(at(100))]) * 9) == []


def test_a_faint_polyp_that_is_found_now_and_then_is_one_track():
    assert len(tracks(([seen(at(100))] + [seen()] * 3) * 9)) == 1


def test_a_polyp_is_followed_through_a_blur_but_not_a_long_absence():
    shown = [seen(at(100))] * 4
    assert len(tracks(shown + [BLURRED] * 8 + shown)) == 1
    assert len(tracks(shown + [seen()] * 20 + shown)) == 2


def test_two_polyps_side_by_side_stay_two():
    frames = [seen(*[at(100), at(170, look=1)][:: 1 if n % 2 else -1]) for n in range(6)]
    tracker = Tracker(other_lesion=0.5)
    assert [tracker.see(frame, n, n / 5) for n, frame in enumerate(frames)] == [[1, 2], [2, 1]] * 3


def test_another_looking_polyp_nearby_is_another_track():
    assert len(tracks([seen(at(100))] * 4 + [seen(at(180, look=1))] * 4)) == 2


def test_each_light_gives_a_key_frame():
    enhanced = seen(at(100, look=1), light=Light.ENHANCED)
    assert tracks([seen(at(100))] * 3 + [enhanced] * 3) == [{2, 5}]


def test_a_clear_view_doesnt_hide_a_lasting_neoplastic_call():
    clear, worrying = [seen(at(100, size=120))] * 100, seen(at(100, p=0.9))
    assert tracks(clear + [worrying] * 5) == [{99, 104}]
    assert tracks([*clear, worrying]) == [{99}]


def test_overview_frames_are_few_and_span_the_clip():
    tracker = Tracker(other_lesion=0.5)
    for number in range(9000):
        tracker.see(seen() if number % 2 else BLURRED, number, number / 5)
    assert MOST_OVERVIEW_FRAMES // 2 <= len(tracker.wanted()) <= MOST_OVERVIEW_FRAMES
    assert max(tracker.wanted()) > 8000
    assert all(number % 2 for number in tracker.wanted())


def test_a_short_clip_is_sampled_densely():
    assert [sample_step(count, 25) for count in (1, 12, 30, 1000, 0)] == [1, 1, 2, 5, 5]


findings = st.builds(
    at, st.integers(0, 500), st.integers(20, 200), st.floats(0, 1), st.integers(0, 2)
)


@given(st.lists(st.lists(findings, max_size=3), max_size=30))
def test_stopping_after_any_frame_changes_nothing_and_no_dropped_frame_is_wanted_later(sampled):
    frames = [seen(*found) for found in sampled]
    tracker, kept = Tracker(other_lesion=0.5), set()
    for number, frame in enumerate(frames):
        assigned = tracker.see(frame, number, number / 5)
        assert len(set(assigned)) == len(frame.findings)
        assert tracker.wanted() <= kept | {number}
        kept = tracker.wanted()
        tracker = Tracker.model_validate(tracker.model_dump(mode="json"))
    tracker.end()
    assert [tracker.closed[number] for number in sorted(tracker.closed)] == tracks(frames)
    assert all(tracker.closed.values())
