openapi: 3.0.3
info: {title: Payments, version: "1"}
paths:
  /charges:
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [customer, cents]
              properties: {customer: {type: string}, cents: {type: integer, minimum: 1}}
      responses:
        "201": {$ref: "#/components/responses/Made"}
        "402": {description: The card was declined}
  /refunds:
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [customer, charge]
              properties: {customer: {type: string}, charge: {type: string}}
      responses:
        "201": {$ref: "#/components/responses/Made"}
components:
  responses:
    Made:
      description: The new charge or refund
      content: {application/json: {schema: {type: object, required: [id], properties: {id: {type: string}}}}}
