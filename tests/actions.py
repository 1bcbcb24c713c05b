"""Runs a workflow's own `run:` steps here, with as much of the Actions runner as the generated files use."""

import json
import re
import shutil
from functools import reduce

import yaml


class Actions:
    def __init__(self, repo, directory, base):
        self.repo, self.directory = repo, directory
        self.artifacts = directory / "artifacts"
        self.artifacts.mkdir(parents=True)
        self.github = {"event": {"pull_request": {"base": {"sha": base}}}}
        self.summaries, self.commands, self.outputs, self.lost_artifacts = [], [], {}, []

    def run(self, name, inputs=None):
        needs = {}
        for job_id, job in yaml.safe_load((self.repo.root / ".github/workflows" / name).read_text())["jobs"].items():
            context = {
                "github": self.github,
                "inputs": inputs or {},
                "needs": {key: needs[key] for key in job.get("needs", ())},
            }
            needs[job_id] = self.job(job, context)
        return {job_id: job["result"] for job_id, job in needs.items()}

    def job(self, job, context):
        condition = job.get("if", "")
        if condition != "always()" and any(need["result"] != "success" for need in context["needs"].values()):
            return {"result": "skipped"}
        if found := re.fullmatch(r"contains\(fromJSON\((.*)\), '(.*)'\)", condition):
            if found[2] not in json.loads(value_of(found[1], context)):
                return {"result": "skipped"}
        else:
            assert condition in ("", "always()")
        if "uses" in job:
            ended = self.run(job["uses"].rpartition("/")[2], filled(job.get("with", {}), context))
            return {"result": "success" if set(ended.values()) == {"success"} else "failure"}
        # Each job begins on a fresh machine.
        shutil.rmtree(self.repo.e2e / "results", ignore_errors=True)
        green, context["steps"] = True, {}
        for step in job["steps"]:
            if green or step.get("if") == "always()":
                green &= self.step(filled(step, context), filled(job.get("env", {}), context), context["steps"])
        return {"result": "success" if green else "failure", "outputs": filled(job.get("outputs", {}), context)}

    def step(self, step, env, steps):
        action, given = step.get("uses", ""), step.get("with", {})
        if "upload-artifact" in action and given["name"] not in self.lost_artifacts:
            shutil.copytree(self.repo.root / given["path"], self.artifacts / given["name"])
        elif "download-artifact" in action:
            found = list(self.artifacts.glob(given["pattern"]))
            for artifact in found:
                shutil.copytree(artifact, self.repo.root / given["path"] / (artifact.name if found[1:] else ""))
        if action or "pip install" in step["run"]:
            return True
        files = {name: self.directory / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for file in files.values():
            file.write_text("")
        runner = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(self.repo.root)} | {
            k: str(v) for k, v in files.items()
        }
        ran = self.repo.run("-e", "-c", step["run"], program=["bash"], env=runner | env | step.get("env", {}))
        self.commands += [*obeyed(ran.out), *obeyed(ran.err)]
        self.summaries += filter(None, [files["GITHUB_STEP_SUMMARY"].read_text()])
        outputs = {
            name: value
            for name, _, value in re.findall(r"(?s)(\w+)<<(\w+)\n(.*?)\n\2\n", files["GITHUB_OUTPUT"].read_text())
        }
        steps[step.get("id")], self.outputs[step.get("id")] = {"outputs": outputs}, outputs
        return ran.code == 0


def obeyed(output):
    resume = None
    for line in output.splitlines():
        if resume:
            resume = None if line == resume else resume
        elif line.startswith("::stop-commands::"):
            resume = f"::{line.rpartition(':')[2]}::"
        elif line.lstrip().startswith("::"):
            yield line.lstrip()
        elif "##[" in line:
            yield f"::error{line}"


def value_of(expression, context):
    if expression == "toJSON(needs)":
        return json.dumps(context["needs"])
    return reduce(dict.__getitem__, expression.partition(" || ")[0].split("."), context)


def filled(part, context):
    if isinstance(part, dict):
        return {key: filled(value, context) for key, value in part.items()}
    return (
        re.sub(r"\$\{\{ (.*?) \}\}", lambda found: value_of(found[1], context), part) if isinstance(part, str) else part
    )
