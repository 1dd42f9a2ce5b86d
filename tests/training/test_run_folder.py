import json

import pytest
import torch

from stainshift.core.errors import OutputExistsError
from stainshift.training.runs import RunFolder


@pytest.mark.parametrize("version", [1, 2])
def test_only_a_run_of_the_first_version_resumes_on_patches_cut_anew(tmp_path, version):
    network, stored = torch.nn.Linear(1, 1), {"patches": "old", "gan": None}
    with RunFolder(tmp_path / "m", stored) as run:
        run.save(network, {}, [{"loss": 1.0}])
    (run.path / "run.json").write_text(json.dumps({"version": version, "recipe": stored}))
    again = RunFolder(tmp_path / "m", {"patches": "new", "gan": "camelyon17"})
    if version == 2:
        with pytest.raises(OutputExistsError), again:
            pass
        return
    with again:
        assert again.restore(network, {}) == [{"loss": 1.0}]
