contracts: ./contracts
images:
  default: debian:12          # the contract wants a pinned image, and names none
pools:
  default: {region: eu-west}
dependencies:
  repository_mirror: eu-west  # what near_repository_mirror stands for
repositories:
  owner/storefront: {url: ./storefront.git}
actions:
  storefront-branch: {git: {branch: "triplane/issue-{input.issue_id}"}}
