credentials:
  shop: {from_env: SHOP_TOKEN}      # no authority, so only the scheduler reads it
actions:
  import-feed:
    http:
      url: https://shop.example.com/imports
      body: {artifact: out/feed.json}
      reconcile: "https://shop.example.com/imports/{key}"
      deduplicates: true
      credential: shop
    undo: withdraw-feed
  withdraw-feed:
    http:
      url: "https://shop.example.com/imports/{key}/withdraw"      # the key of the import
      deduplicates: true
      credential: shop
