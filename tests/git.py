"""Real git repositories for tests."""

import subprocess

REMOTE = "example.com/acme/shop"
SSH, HTTPS = "git@example.com:acme/shop.git", "https://me:fake-token@example.com/acme/shop"


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    ran = subprocess.run(["git", *identity, "-C", folder, *arguments], check=True, capture_output=True, text=True)
    return ran.stdout.strip()


def repository(folder, remote=None):
    """Each has a root commit of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--template=", "-b", "main")
    git(folder, "commit", "--allow-empty", "-m", str(folder))
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def worktree(main, folder, branch="hotfix"):
    git(main, "worktree", "add", "-b", branch, folder)
    return folder
