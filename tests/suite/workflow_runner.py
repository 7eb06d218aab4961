"""Runs a job of the workflows on this machine: its own shell steps, in a folder of its own.

Of GitHub's actions it plays those that move artifacts and caches. It installs nothing, unless
it is asked to.
"""

import fnmatch
import json
import re
import shutil

import yaml
from suite_support import ROOT

# An installation is left out, and the report's job has the sources in place of one.
PROLOGUE = 'python() { [[ "$1 $2" == "-m pip" ]] || command python "$@"; }\n'


def definition(path):
    return yaml.safe_load((ROOT / ".github" / path).read_text())


class Context(dict):
    def __getattr__(self, name):
        value = self.get(name, self.get(name.replace("_", "-"), ""))
        return Context(value) if isinstance(value, dict) else value


def from_json(text):
    return Context(value=json.loads(text)).value


class Job:
    def __init__(self, command, folder, artifacts, **contexts):
        self.folder, self.failed, self.printed = folder, False, ""
        self._command, self._artifacts, self._contexts = command, artifacts, contexts
        self._prologue = PROLOGUE
        contexts["steps"] = {}
        sources = shutil.ignore_patterns("*.so", "__pycache__")
        shutil.copytree(ROOT / "src", folder / "src", ignore=sources)

    def run(self, workflow, name):
        job = definition(f"workflows/{workflow}")["jobs"][name]
        self._contexts["env"] = self._values(job.get("env", {}))
        self._run_steps(job["steps"])
        return self

    def run_with_pip(self, steps):
        self._prologue = ""
        self._run_steps(steps)

    @property
    def outputs(self):
        return dict(
            line.split("=", 1) for line in (self.folder / "output").read_text().splitlines()
        )

    def _evaluate(self, match):
        python = re.sub(r"(?<=\w)-(?=\w)", "_", match[1]).replace("||", "or")
        functions = {
            "always": lambda: True,
            "failure": lambda: self.failed,
            "fromJSON": from_json,
            "join": lambda parts, separator: separator.join(parts),
        }
        contexts = {name: Context(value) for name, value in self._contexts.items()}
        return str(eval(python, functions | contexts) or "")

    def _values(self, templates):
        return {
            key: re.sub(r"\$\{\{ (.*?) \}\}", self._evaluate, str(template))
            for key, template in templates.items()
        }

    def _run_steps(self, steps):
        for step in steps:
            condition = step.get("if", "true")
            if self.failed and not re.search(r"always\(|failure\(", condition):
                continue
            if self._values({"if": condition})["if"]:
                self._run_step(step, step.get("uses", ""), self._values(step.get("with", {})))

    def _run_step(self, step, action, given):
        if "run" in step:
            self._shell(step["run"], self._values(step.get("env", {})))
            if "id" in step and not self.failed:
                self._contexts["steps"][step["id"]] = {"outputs": self.outputs}
        elif action.startswith("./"):
            composite = definition(f"{action.partition('.github/')[2]}/action.yml")
            self._contexts["env"]["GITHUB_ACTION_PATH"] = str(self.folder / action)
            defaults = {key: each.get("default") for key, each in composite["inputs"].items()}
            outer, self._contexts["inputs"] = self._contexts["inputs"], defaults | given
            self._run_steps(composite["runs"]["steps"])
            self._contexts["inputs"] = outer
        elif "cache/save" in action:
            shutil.copytree(given["path"], self._artifacts / given["key"])
        elif "cache/restore" in action:
            if hit := (self._artifacts / given["key"]).exists():
                shutil.copytree(self._artifacts / given["key"], given["path"])
            self._contexts["steps"][step["id"]] = {"outputs": {"cache-hit": str(hit).lower()}}
        elif "upload-artifact" in action:
            source, stored = self.folder / given["path"].split()[0], self._artifacts / given["name"]
            stored.mkdir()
            for path in source.iterdir() if source.is_dir() else [source]:
                (shutil.copytree if path.is_dir() else shutil.copy)(path, stored / path.name)
        elif "download-artifact" in action:
            stored = [path.name for path in self._artifacts.iterdir()]
            names = [given["name"]] if "name" in given else fnmatch.filter(stored, given["pattern"])
            for name in names:
                into = self.folder / given.get("path", "")
                shutil.copytree(self._artifacts / name, into, dirs_exist_ok=True)

    def _shell(self, script, variables):
        files = {"GITHUB_OUTPUT": "output", "GITHUB_STEP_SUMMARY": "summary", "RUNNER_TEMP": "tmp"}
        variables |= {name: str(self.folder / file) for name, file in files.items()}
        line = ("bash", "-eo", "pipefail", "-c", self._prologue + script)
        done = self._command(
            *line, env=self._contexts["env"] | variables, check=False, cwd=self.folder
        )
        self.failed |= done.returncode != 0
        self.printed += done.stdout + done.stderr
