FROM scenario-harness-services:1
WORKDIR /app
COPY bank.proto ./
RUN python3 -m grpc_tools.protoc -I. --python_out=. --grpc_python_out=. bank.proto
COPY *.py ./
