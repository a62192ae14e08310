# One image for workers and the API.
ARG PYTHON=python:3.11.14-slim-bookworm

FROM $PYTHON AS build
COPY . /source
RUN python -m venv /venv && /venv/bin/pip install --no-cache-dir "/source[all]"

FROM $PYTHON
RUN useradd --create-home --uid 1000 perdure
COPY --from=build /venv /venv
WORKDIR /app
COPY workflows workflows
COPY activities activities
COPY worker.py api.py ./
ENV PATH=/venv/bin:$PATH PERDURE_HOME=/home/perdure/.perdure
USER 1000
CMD ["perdure", "worker"]
