# Writes mclust.json: two components on faithful, for each covariance structure.
library(mclust)
fits <- sapply(mclust.options("emModelNames"), simplify = FALSE, function(code) {
  fit <- Mclust(faithful, 2, code, control = emControl(tol = c(1e-12, 1e-10)), verbose = FALSE)
  list(llf = fit$loglik, dim = fit$df)
})
jsonlite::write_json(fits, "mclust.json", auto_unbox = TRUE, digits = 6, pretty = TRUE)
