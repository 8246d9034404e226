data { int n, d; matrix[n, d] X; vector[n] y; }
parameters { vector[d] coef; real intercept; real<lower=0> sigma; }
model {
  coef ~ std_normal();
  intercept ~ std_normal();
  sigma ~ exponential(1);
  y ~ normal_id_glm(X, intercept, coef, sigma);
}
