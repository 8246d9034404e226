"""A progress bar that appears only on long runs."""

import warnings

# NumPyro imports this too. In a notebook it would ask for widgets, which no bar of ours uses.
with warnings.catch_warnings(action="ignore"):
    import tqdm.auto

QUIET_SECONDS = 2.0


def progress_bar(total: int, label: str, progress: bool | None) -> tqdm.tqdm:
    """A text bar, which terminals and notebooks both draw with no widget installed.

    `progress` is True for always, False for never, None for once the run has proved long.
    """
    return tqdm.tqdm(
        total=total,
        desc=label,
        disable=progress is False,
        delay=0 if progress else QUIET_SECONDS,
        bar_format="{desc}: {percentage:3.0f}%|{bar:24}| {elapsed} gone, {remaining} left",
    )
