"""Sphinx settings: sphinx-build -W docs docs/_build."""

import mixreg

project, release = "mixreg", mixreg.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme, html_title, html_show_copyright = "furo", "mixreg", False
myst_heading_anchors = 2
default_role = "literal"
autodoc_default_options = {"members": True, "inherited-members": "float, ValueError, UserWarning"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_rtype = False
add_module_names = False
