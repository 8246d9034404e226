data { int n, d, classes; matrix[n, d] X; array[n] int y; }
parameters { matrix[classes, d] coef; vector[classes] intercept; }
model {
  to_vector(coef) ~ std_normal();
  intercept ~ std_normal();
  y ~ categorical_logit_glm(X, intercept, coef');
}
