"""The methods of the vendor's `PathManager` that its tests keep their files with."""

import shutil
from pathlib import Path


class PathManager:
    """Files and folders."""

    @staticmethod
    def make_dir_safety(path: str) -> None:
        """Makes a folder and its parents, if they do not exist."""
        Path(path).mkdir(mode=0o750, parents=True, exist_ok=True)

    @staticmethod
    def remove_path_safety(path: str) -> None:
        """Removes a folder with all that it holds, if it exists. It refuses a symbolic link."""
        if Path(path).exists():
            shutil.rmtree(path)
