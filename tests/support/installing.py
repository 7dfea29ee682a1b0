"""Making a folder look as if a distribution were installed in it, for putting on the import path."""

import textwrap


def install_plugin(folder, name, code, module=None):
    """The entry point `name` of the distribution mldiff-NAME 1.2.3. Returns the environment that finds it."""
    module = module or f"plugin_{name}"
    (folder / f"{module}.py").write_text(textwrap.dedent(code), encoding="utf-8")
    info = folder / f"mldiff_{name}-1.2.3.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: mldiff-{name}\nVersion: 1.2.3\n")
    (info / "entry_points.txt").write_text(f"[mldiff]\n{name} = {module}\n")
    return {"PYTHONPATH": str(folder)}
