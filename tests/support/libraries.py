"""Small programs and libraries, compiled by the test that needs them."""

from .tree import run


def compile_to(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    run(["cc", "-fPIC", "-o", path, "-xc", "-", "-xnone", *flags], input=source, check=True)
    return path


def versioned_as(folder, release, soname=None, stem="libcudart"):
    """The flags that name and version a library as NVIDIA's of this release is."""
    original = f"{stem}.so.{release}"
    script = folder / "versions"
    script.write_text(f"{original} {{ global: *; }};")
    return [f"-Wl,-soname,{soname or original}", f"-Wl,--version-script={script}"]
