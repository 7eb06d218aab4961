"""`foothill suite prepare`, against a real git repository."""

import importlib.metadata

import pytest
from suite_support import Run, load

TAG = "v" + importlib.metadata.version("torch").partition("+")[0]


def write_patch(path, file, old, new):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"--- a/{file}\n+++ b/{file}\n@@ -1 +1 @@\n-{old}\n+{new}\n")


@pytest.fixture
def prepare(suite, command, tmp_path):
    """The repository's one file says `tagged` at torch's tag, and `later` after it."""
    (tmp_path / "repo/test").mkdir(parents=True)
    git = ("git", "-C", tmp_path / "repo", "-c", "user.name=test", "-c", "user.email=test@invalid")
    command(*git, "init", "-b", "main")
    for word in ("tagged", "later"):
        (tmp_path / "repo/test/test_x.py").write_text(f"{word}\n")
        command(*git, "add", ".")
        command(*git, "commit", "-m", word)
    command(*git, "tag", TAG, "HEAD~")

    def run(*flags, repo=f"file://{tmp_path}/repo", **keywords):
        return suite(
            "prepare", "--repo", repo, "--output-dir=out", *flags, cwd=tmp_path, **keywords
        )

    return run


def content(tmp_path):
    return (tmp_path / "out/test/test_x.py").read_text().strip()


def test_a_tag_a_branch_a_commit_or_a_folder(prepare, tmp_path):
    prepare()
    assert content(tmp_path) == "tagged"
    commit = load(tmp_path / "out/prepared.json")["commit"]
    prepare("--ref=main")
    assert content(tmp_path) == "later"
    prepare("--ref", commit[:8])
    assert content(tmp_path) == "tagged"
    (tmp_path / "repo/test/test_x.py").write_text("edited")
    prepare(repo="repo")
    assert content(tmp_path) == "edited"
    assert "cannot fetch 'nowhere'" in prepare("--ref=nowhere", code=2).stderr


def test_patches_apply_in_order_and_all_or_not_at_all(prepare, tmp_path):
    write_patch(tmp_path / "patches/test/1.patch", "test/test_x.py", "tagged", "once")
    write_patch(tmp_path / "patches/test/2.diff", "test/test_x.py", "once", "twice")
    windows = tmp_path / "patches/test/2.diff"
    windows.write_bytes(b"\xef\xbb\xbf" + windows.read_bytes().replace(b"\n", b"\r\n"))
    prepare("--patches=patches")
    assert (content(tmp_path), load(tmp_path / "out/prepared.json")["patch_count"]) == ("twice", 2)

    write_patch(tmp_path / "patches/test/2.diff", "test/test_x.py", "other", "twice")
    assert "2.diff does not apply" in prepare("--patches=patches", code=2).stderr
    assert content(tmp_path) == "twice"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "patches", "repo"]


def test_a_folder_of_the_user_is_not_replaced(prepare, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/thesis.tex").touch()
    assert "did not make" in prepare(code=2).stderr
    assert (tmp_path / "out/thesis.tex").exists()


def test_torch_patches_change_a_copy(prepare, suite, tmp_path):
    original = importlib.metadata.distribution("torch").locate_file("torch/__future__.py")
    before = original.read_text()
    first, second, third, *_ = before.splitlines()
    (tmp_path / "patches").mkdir()
    (tmp_path / "patches/1.patch").write_text(
        "--- a/torch/__future__.py\n+++ b/torch/__future__.py\n"
        f"@@ -1,3 +1,4 @@\n+PATCHED = True\n {first}\n {second}\n {third}\n"
    )
    (tmp_path / "repo/test/test_x.py").write_text(
        "import torch\ndef test_x(): assert torch.__future__.PATCHED and torch.ones(1).npu()"
    )
    prepare("--torch-patches=patches", repo="repo")
    suite("check", "out/test", "--max-workers=1", cwd=tmp_path)
    assert Run(tmp_path / "test-reports").summary["patch_count"] == "1"
    assert original.read_text() == before
