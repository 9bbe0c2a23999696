contracts: ./contracts
repositories:
  acme/shop: {url: ./shop.git}
actions:
  shop-branch: {git: {branch: "triplane/issue-{input.issue_id}"}}
credentials:
  model-key:
    from_env: MODEL_KEY       # the real key, which only the executor reads
    authority: {model: write}
    host: api.openai.com
    methods: [POST]
    paths: ["/v1/responses", "/v1/responses/**"]
    guest_env: MODEL_KEY      # the agent finds a placeholder here
    rate: 60/m
