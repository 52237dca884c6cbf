"""R's model formulas: the same rows, columns and names as ``model.frame`` and ``model.matrix``.

The text is parsed (``parser``) and expanded (``terms``). Each variable is evaluated (``evaluator``)
on copies of the data's columns (``data_source``), with a fixed table of ``functions``. Then rows
are selected (``variables``, ``row_filter``) and the terms are coded as columns (``design_matrix``).
"""

from pyrlm.formula.design_spec import DesignSpec
from pyrlm.formula.model_frame import ModelFrame, build_model_frame
from pyrlm.formula.restrictions import parse_restrictions

__all__ = ["DesignSpec", "ModelFrame", "build_model_frame", "parse_restrictions"]
