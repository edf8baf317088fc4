from runner.training.progress import Progress


def test_untimed_steps_count_only_in_a_run_that_has_few_others():
    progress = Progress(items=100, seconds=1.0)  # as resumed
    progress.items, progress.seconds = 5000, 101.0
    progress.leave_untimed(100, 1.0)
    assert progress.items_per_s == 5000 / 101
    progress.items, progress.seconds = 6000, 111.0
    assert progress.items_per_s == 100
