"""Runs action.yml as GitHub's runner would. Steps that use other actions are only recorded."""

import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import yaml

ACTION = Path(__file__).parents[2] / "action.yml"

_TOKEN = re.compile(r"'[^']*'|always\(\)|&&|\|\||[a-z]+(?:\.[\w-]+)+")
_OUTPUT = re.compile(r"^([\w-]+)(?:=([^\n]*)|<<(\w+)\n(.*?)\n\3)$", re.MULTILINE | re.DOTALL)


@dataclass
class Run:
    values: dict[str, str]  # The contexts that expressions can name.
    log: str = ""
    summary: str = ""
    failed_at: str | None = None
    used: dict[str, dict[str, str]] = field(default_factory=dict)  # Inputs, by step name.
    outputs: dict[str, str] = field(default_factory=dict)

    def evaluate(self, expression):
        def translate(match):
            known = {"&&": "and", "||": "or", "always()": "True"}
            word = match[0]
            return word if word[0] == "'" else known.get(word) or repr(self.values.get(word, ""))

        return eval(_TOKEN.sub(translate, expression))

    def expand(self, text):
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: self.evaluate(match[1]), str(text))

    def commands(self):
        """The log's lines that the runner would obey."""
        obeyed, stopped = [], None
        for line in self.log.splitlines():
            if stopped:
                stopped = None if line == f"::{stopped}::" else stopped
            elif line.startswith("::stop-commands::"):
                stopped = line.rpartition("::")[2]
            elif line.lstrip().startswith("::") or "##[" in line:
                obeyed.append(line)
        assert stopped is None
        return obeyed


def run_action(workspace, temp, event_name, event, inputs, variables=(), values=()):
    action = yaml.safe_load(ACTION.read_text())
    assert inputs.keys() <= action["inputs"].keys()
    run = Run({"runner.temp": str(temp), "github.run_id": "7", **dict(values)})
    for name, spec in action["inputs"].items():
        run.values[f"inputs.{name}"] = str(inputs.get(name, run.expand(spec["default"])))
    files = {name: temp / name for name in ("EVENT_PATH", "OUTPUT", "STEP_SUMMARY")}
    files["EVENT_PATH"].write_text(json.dumps(event))
    files["STEP_SUMMARY"].write_text("")
    environment = {
        **os.environ,
        **{f"GITHUB_{name}": str(path) for name, path in files.items()},
        "GITHUB_ACTIONS": "true",
        "GITHUB_ACTION_PATH": str(ACTION.parent),
        "GITHUB_EVENT_NAME": event_name,
        "GITHUB_SERVER_URL": "https://github.invalid",
        "GITHUB_WORKSPACE": str(workspace),
        "RUNNER_ENVIRONMENT": "github-hosted",
        "RUNNER_OS": "Linux",
        "RUNNER_TEMP": str(temp),
        **dict(variables),
    }
    for step in action["runs"]["steps"]:
        condition = step.get("if", "True")
        if (run.failed_at and "always()" not in condition) or not run.evaluate(condition):
            continue
        if "uses" in step:
            run.used[step["name"]] = {key: run.expand(text) for key, text in step["with"].items()}
            continue
        files["OUTPUT"].write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", run.expand(step["run"])],
            cwd=workspace / run.expand(step.get("working-directory", ".")),
            env=environment | {key: run.expand(text) for key, text in step["env"].items()},
            capture_output=True,
            text=True,
        )
        run.log += done.stdout + done.stderr
        run.failed_at = step["name"] if done.returncode else None
        for name, line, _, block in _OUTPUT.findall(files["OUTPUT"].read_text()):
            run.values[f"steps.{step['id']}.outputs.{name}"] = line or block
    run.summary = files["STEP_SUMMARY"].read_text()
    run.outputs = {name: run.expand(spec["value"]) for name, spec in action["outputs"].items()}
    return run
