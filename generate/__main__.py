"""`make generate`: rewrites every generated file. It needs `helm` on the PATH."""

from generate.files import CHECKOUT, generated

for file, content in generated("helm").items():
    (CHECKOUT / file).parent.mkdir(parents=True, exist_ok=True)
    (CHECKOUT / file).write_text(content)
