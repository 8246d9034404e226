data { int n, d, classes; matrix[n, d] X; array[n] int y; }
parameters {
  simplex[classes] class_probs;
  array[classes] row_vector[d] coef;
  array[classes] row_vector<lower=0>[d] variances;
}
model {
  array[classes] row_vector[d] sds = sqrt(variances);
  for (k in 1:classes) {
    variances[k] ~ inv_gamma(0.5, 0.05);
    coef[k] ~ normal(0, 10 * sds[k]);
  }
  y ~ categorical(class_probs);
  for (i in 1:n) X[i] ~ normal(coef[y[i]], sds[y[i]]);
}
