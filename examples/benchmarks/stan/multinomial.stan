data { int n, d, classes; array[classes, d] int counts; array[n] int y; }
parameters { simplex[classes] class_probs; array[classes] simplex[d] coef; }
model {
  y ~ categorical(class_probs);
  for (k in 1:classes) {
    coef[k] ~ dirichlet(rep_vector(2, d));
    counts[k] ~ multinomial(coef[k]);
  }
}
