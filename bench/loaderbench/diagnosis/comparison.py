"""The result of `compare`."""

import base64
import io
from dataclasses import asdict, dataclass
from typing import Any

from PIL import Image

from loaderbench.diagnosis.display import Report
from loaderbench.markdown import Block, Bullets, Heading, Table

_WORDS = {True: "same", False: "DIFFERENT", None: "not judged"}


@dataclass(frozen=True)
class Aspect:
    """`same` is None where it could not be judged."""

    name: str
    same: bool | None
    message: str


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """`picture` has pairs of images, a's on the left and b's on the right. It is None if the inputs are not images."""

    aspects: list[Aspect]
    notes: list[str]
    picture: Image.Image | None

    @property
    def differences(self) -> list[str]:
        return [aspect.name for aspect in self.aspects if aspect.same is False]

    @property
    def same(self) -> bool:
        """Whether no difference was found."""
        return not self.differences

    def __bool__(self) -> bool:
        return self.same

    def to_dict(self) -> dict[str, Any]:
        return {"same": self.same, "aspects": [asdict(aspect) for aspect in self.aspects], "notes": self.notes}

    def blocks(self) -> list[Block]:
        title = "No difference was found" if self.same else f"The loaders differ in {', '.join(self.differences)}"
        rows = [[aspect.name, _WORDS[aspect.same], aspect.message] for aspect in self.aspects]
        return [Heading(title, 3), Table(["Aspect", "Verdict", "Evidence"], rows, labels=3), Bullets(self.notes)]

    def _repr_markdown_(self) -> str:
        text = super()._repr_markdown_()
        if self.picture is None:
            return text
        self.picture.save(file := io.BytesIO(), "PNG")
        source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        return f"{text}\nIn each pair, a is on the left and b on the right.\n\n![pairs of samples]({source})\n"
