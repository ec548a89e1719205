"""The notices that the training form shows before training starts."""

import pandas as pd

from ebm_engine.recipes import Recipe, train_recipe
from ebm_engine.recipes.pipeline import describe_recipe


def test_description_has_every_notice_of_training():
    frame = pd.DataFrame(
        {
            "dose": ["<0.1", *(f"{index % 9}.5" for index in range(99))],
            "died": [*["yes", "no"] * 49, "no", None],
        }
    )
    recipe = Recipe(target="died", pairs=0, outer_bags=1, max_rounds=5, n_jobs=1)
    sentences = describe_recipe(frame, recipe)
    assert sentences == train_recipe(frame, recipe).sentences
    assert any("'dose' is not a clear number in row 1" in sentence for sentence in sentences)
    assert any("'died'" in sentence and "row 100" in sentence for sentence in sentences)
