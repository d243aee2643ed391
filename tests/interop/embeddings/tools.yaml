tools:
  - &tool
    name: forecast
    description: The weather in a city, with rain, wind and temperature.
    risk: read
    permission_tags: [open]
    command: [echo, done]
  - {<<: *tool, name: quote, description: The price of a company's shares on the stock market.}
  - {<<: *tool, name: recipe, description: How to cook a dish.}
  - {<<: *tool, name: erase, description: Delete a customer's account., risk: write}
