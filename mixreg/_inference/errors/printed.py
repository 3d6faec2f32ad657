"""statsmodels' results of tests, with p-values that print as a paper has them."""

from typing import Any

from statsmodels.stats import contrast


def _text(pvalue: float) -> str:
    return "<0.001" if pvalue < 0.001 else f"{pvalue:.3f}"


class ChiSquared(contrast.ContrastResults):
    df_errors: float | None = None  # where the p-value is that of an F law

    def summary(self, *arguments: Any, **options: Any) -> str:
        pvalue = _text(float(self.pvalue)).replace("<", "< ")
        sign = "" if pvalue.startswith("<") else "= "
        count = self.df_denom
        statistic = f"chi2({count}) = {self.statistic:.2f}"
        if self.df_errors is not None:
            statistic += f", as F({count}, {self.df_errors:.1f}) = {self.statistic / count:.2f}"
        return f"Wald test: {statistic}, p {sign}{pvalue}"

    __repr__ = summary


class TermTests(contrast.WaldTestResults):
    def __str__(self) -> str:
        return self.summary_frame().to_string(formatters={"chi2": "{:.2f}".format, "P>chi2": _text})

    __repr__ = __str__
