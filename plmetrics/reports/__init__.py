"""HTML reports, of a model or of a verdict. A package called `report` would hide the function `pm.report`."""
