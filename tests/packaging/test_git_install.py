from installed import ROOT, Environment, assert_checks_and_audits, run


def test_an_sdist_installs_from_a_git_url_without_a_cuda_toolkit(tmp_path):
    """The repository holds only what the sdist has, so that one build tests both."""
    environment = Environment(tmp_path / "environment")
    builder = Environment(tmp_path / "builder")
    builder.install("build==1.6.1")
    run(builder.python, "-m", "build", "--sdist", "--outdir", tmp_path, ROOT)
    (sdist,) = tmp_path.glob("tpcheck-*.tar.gz")
    run("tar", "--extract", "--file", sdist, cwd=tmp_path)
    repository = tmp_path / sdist.name.removesuffix(".tar.gz")
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Add the sdist"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words, cwd=repository)

    environment.install(f"git+{repository.as_uri()}")
    assert_checks_and_audits(environment, tmp_path)
