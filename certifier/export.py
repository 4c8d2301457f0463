"""A copy of a model that holds its base too, for a sensor with no internet."""

import shutil
from pathlib import Path

from certifier.classifiers import base_files
from certifier.folder import (
    BASE_FOLDER,
    CARD_FILE,
    REHEARSAL_FILE,
    SPEC_FILE,
    WEIGHTS_FILE,
    ModelSpec,
    new_folder,
)


def export(folder: Path, output: Path) -> ModelSpec:
    """Check a model's files and copy them. The copy has the same id."""
    spec = ModelSpec.read(folder)
    spec.read_weights(folder)
    with new_folder(output) as draft:
        for name in (SPEC_FILE, WEIGHTS_FILE, CARD_FILE, REHEARSAL_FILE):
            if (folder / name).exists():
                shutil.copyfile(folder / name, draft / name)
        if spec.base:
            (draft / BASE_FOLDER).mkdir()
            for path in base_files.members(base_files.locate(spec.base, folder)):
                shutil.copyfile(path, draft / BASE_FOLDER / path.name)
    return spec
