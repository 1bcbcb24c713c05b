FROM scenario-harness-shop:1
COPY . /app
WORKDIR /app
USER nobody
