# Prints what capushe chooses for each table in calibration.json, whose figures are from its 1.1.3.
library(capushe)
for (case in jsonlite::fromJSON("calibration.json", simplifyDataFrame = FALSE)) {
  models <- data.frame(seq_along(case$dim) - 1, case$dim, case$dim, -case$llf)
  cat("slope", DDSE(models)@model, "jump", Djump(models)@model, "\n")
}
