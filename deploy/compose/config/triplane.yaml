# Every service reads this file. After a change: docker compose up --detach --wait --force-recreate

tenants:
  default: {}

policy:
  version: "1"
  ceilings:
    # A rule that is left out gives what a job with no contract gets, and no more.
    standard:
      tenants: ["*"]
      data_classes: [none, public, internal]
      network: {allow: []}
      retain_days: {min: 0, max: 365}

# The rest ties the services to compose.yaml. /run/triplane is another folder in each container, with only the
# keys that that service uses.

nats:
  url: tls://nats-1:4222,tls://nats-2:4222,tls://nats-3:4222
  ca_file: /run/triplane/ca.pem
  key_file: /run/triplane/nats.nk
  replicas: 3

tls: {cert_file: /run/triplane/cert.pem, key_file: /run/triplane/key.pem}

operator: {credential: operator}

stores:
  signing_key: /run/triplane/signing.key
  blobs:
    default:
      s3: {endpoint: "https://s3:8333", bucket: blobs, credential: s3, ca_file: /run/triplane/s3-ca.pem}
  evidence:
    immutable_job_artifacts:
      copies:
        - s3: {endpoint: "https://s3:8333", bucket: evidence, credential: s3, ca_file: /run/triplane/s3-ca.pem}

credentials:
  operator: {from_file: /run/triplane/operator.token}
  s3: {from_file: /run/triplane/s3}
