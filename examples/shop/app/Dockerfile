FROM scenario-harness-shop:1
COPY . /app
