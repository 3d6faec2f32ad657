"""statsmodels' results of tests, with p-values that print as a paper has them."""

from typing import Any

from statsmodels.stats import contrast


def _text(pvalue: float) -> str:
    return "<0.001" if pvalue < 0.001 else f"{pvalue:.3f}"


class ChiSquared(contrast.ContrastResults):
    def summary(self, *arguments: Any, **options: Any) -> str:
        pvalue = _text(float(self.pvalue)).replace("<", "< ")
        sign = "" if pvalue.startswith("<") else "= "
        return f"Wald test: chi2({self.df_denom}) = {self.statistic:.2f}, p {sign}{pvalue}"

    __repr__ = summary


class TermTests(contrast.WaldTestResults):
    def __str__(self) -> str:
        return self.summary_frame().to_string(formatters={"chi2": "{:.2f}".format, "P>chi2": _text})

    __repr__ = __str__
