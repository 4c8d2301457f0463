# From the repository's root: docker build -f deploy/Dockerfile -t flowcert .
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/flowcert
ENV PATH=/opt/flowcert/bin:$PATH
WORKDIR /src
COPY constraints.txt .
# PyPI's torch would bring several gigabytes of CUDA.
RUN pip install --no-cache-dir --no-deps --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 postgresql-client tcpdump \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/flowcert flowcert \
    && install -d -o flowcert -g flowcert /var/lib/flowcert /var/log/flowcert
COPY --from=build /opt/flowcert /opt/flowcert
ENV PATH=/opt/flowcert/bin:$PATH
USER 10001
WORKDIR /var/lib/flowcert
VOLUME /var/lib/flowcert
HEALTHCHECK --start-period=3m \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:9731/health', timeout=10)"]
ENTRYPOINT ["flowcert"]
CMD ["run"]
