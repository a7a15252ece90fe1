"""Builds the manual as a site: `make docs`."""

project = "weald"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator",
    "exclude-members": "set_fit_request,set_predict_request,set_predict_proba_request,"
    "set_decision_function_request,set_score_request",
}
