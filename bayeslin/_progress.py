"""A progress bar that appears only on long runs."""

from tqdm import tqdm

QUIET_SECONDS = 2.0


def progress_bar(total: int, label: str, progress: bool | None) -> tqdm:
    """A text bar, which terminals and notebooks both draw with no widget installed.

    `progress` is True for always, False for never, None for once the run has proved long.
    """
    return tqdm(
        total=total,
        desc=label,
        disable=progress is False,
        delay=0 if progress else QUIET_SECONDS,
        bar_format="{desc}: {percentage:3.0f}%|{bar:24}| {elapsed} gone, {remaining} left",
    )
