"""A synthetic model whose features are coded as REDCap exports them, and its data dictionary."""

import numpy as np

from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term

REDCAP_DICTIONARY = """\
"Variable / Field Name",Form Name,Field Type,Field Label,"Choices, Calculations, OR Slider Labels",Field Note,\
Text Validation Min,Text Validation Max
record_id,intake,text,Record ID,,,,
crea,labs,text,"<div class=""rich-text-field-label""><p>Serum <b>creatinine</b>:</p></div>",,mg/dL,0.1,20
sex,intake,radio,Sex,"1, Female | 2, Male, adult",,,
asthma,intake,yesno,Asthma &amp; COPD,,,,
race,intake,checkbox,Race,"1, Asian | 2, Black",,,
total,intake,calc,Age <65 or >90,"sum([crea], [sex])",Ask the patient,,
"""


def build_coded_model(classes=("no", "yes"), categories=("1", "2")):
    """Build a model with random scores. `categories` are those of the feature "sex"."""
    rng, n_outputs = np.random.default_rng(0), 1 if len(classes) == 2 else len(classes)
    crea = ContinuousAxis("crea", np.arange(0.5, 4, 0.25))
    sex = CategoricalAxis.from_labels("sex", categories)
    asthma, race = (ContinuousAxis(name, np.array([0.5])) for name in ("asthma", "race___1"))

    def build_term(*axes):
        shape, real_shape = [axis.size for axis in axes], [axis.size - 2 for axis in axes]
        cell_count = np.prod(real_shape)
        weights = np.pad(
            rng.multinomial(3000, np.full(cell_count, 1 / cell_count)).reshape(real_shape), 1
        ).astype(float)
        scores = rng.normal(0, 0.2, [*shape, n_outputs]).cumsum(axis=0) * (weights > 0)[..., None]
        return Term(axes, scores, weights)

    features = (
        Feature("crea", "continuous", (0.3, 4.0)),
        Feature("sex", "nominal"),
        *(Feature(axis.feature, "continuous", (0.0, 1.0), n_unique=2) for axis in (asthma, race)),
        Feature("total", "continuous", (0.0, 9.0)),
    )
    term_axes = [
        [crea],
        [sex],
        [asthma],
        [race],
        [crea, sex],
        [sex, asthma],
        [ContinuousAxis("total", np.array([4.5]))],
    ]
    terms = tuple(build_term(*axes) for axes in term_axes)
    return Model(
        features, terms, np.zeros(n_outputs), "logit" if n_outputs == 1 else "mlogit", tuple(classes)
    )
