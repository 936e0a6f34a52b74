"""A real git repository for nightly builds to fetch."""

import os
import subprocess


class GitRepository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.git("init", "--initial-branch=main")

    def git(self, *words):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words]
        ran = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.decode().strip()

    def commit(self, files, subject="Change the kernels"):
        """Write the files, commit all that is in the folder, and return the commit's id."""
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")
