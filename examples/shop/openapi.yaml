openapi: 3.1.0
info: {title: Shop, version: "1"}
paths:
  /users:
    post:
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Account"}}}}
      responses:
        "201": {$ref: "#/components/responses/User"}
        "409": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Invalid"}
  /confirm/{token}:
    parameters: [{name: token, in: path, required: true, schema: {type: string}}]
    get:
      responses:
        "200": {$ref: "#/components/responses/User"}
        "404": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Invalid"}
  /login:
    post:
      requestBody: {content: {application/x-www-form-urlencoded: {schema: {$ref: "#/components/schemas/Account"}}}}
      responses:
        "303": {description: Sets the cookie `login` and leads to /me}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Invalid"}
  /logout:
    post:
      responses:
        "204": {description: Ends all of the user's logins}
        "401": {$ref: "#/components/responses/Problem"}
  /me:
    get:
      responses:
        "200": {$ref: "#/components/responses/User"}
        "401": {$ref: "#/components/responses/Problem"}
  /me/avatar:
    get:
      responses:
        "200": {description: The image, content: {image/png: {}}}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
    put:
      requestBody: {content: {multipart/form-data: {schema: {$ref: "#/components/schemas/Upload"}}}}
      responses:
        "200": {$ref: "#/components/responses/Stored"}
        "401": {$ref: "#/components/responses/Problem"}
        "415": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Invalid"}
  /products:
    get:
      parameters: [{name: q, in: query, schema: {type: string}}]
      responses:
        "200": {$ref: "#/components/responses/Products"}
  /products/{sku}:
    parameters: [{name: sku, in: path, required: true, schema: {type: string}}]
    get:
      responses:
        "200": {$ref: "#/components/responses/Product"}
        "404": {$ref: "#/components/responses/Problem"}
  /orders:
    get:
      responses:
        "200": {$ref: "#/components/responses/Orders"}
        "401": {$ref: "#/components/responses/Problem"}
    post:
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Purchase"}}}}
      responses:
        "201": {$ref: "#/components/responses/Order"}
        "401": {$ref: "#/components/responses/Problem"}
        "402": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Invalid"}
        "502": {$ref: "#/components/responses/Problem"}
  /orders/{number}:
    parameters: [{name: number, in: path, required: true, schema: {type: integer}}]
    get:
      responses:
        "200": {$ref: "#/components/responses/Order"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Invalid"}
    delete:
      responses:
        "200": {$ref: "#/components/responses/Order"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Invalid"}
components:
  responses:
    User:
      description: A user
      content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}
    Stored:
      description: The size of the stored image
      content: {application/json: {schema: {type: object, required: [bytes], properties: {bytes: {type: integer}}}}}
    Product:
      description: A product
      content: {application/json: {schema: {$ref: "#/components/schemas/Product"}}}
    Products:
      description: Products by SKU
      content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Product"}}}}
    Order:
      description: An order
      content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}
    Orders:
      description: Orders, the newest first
      content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Order"}}}}
    Problem:
      description: Why the request was turned down
      content: {application/json: {schema: {type: object, required: [detail], properties: {detail: {type: string}}}}}
    Invalid:
      description: The fields that are wrong
      content: {application/json: {schema: {type: object, required: [detail], properties: {detail: {type: array}}}}}
  schemas:
    Account:
      type: object
      required: [email, password]
      properties: {email: {type: string}, password: {type: string, minLength: 8}}
    Upload:
      type: object
      required: [image]
      properties: {image: {contentMediaType: image/png}}
    Purchase:
      type: object
      required: [sku]
      properties: {sku: {type: string}, quantity: {type: integer, minimum: 1, maximum: 10, default: 1}}
    User:
      type: object
      required: [email]
      additionalProperties: false
      properties: {email: {type: string}}
    Product:
      type: object
      required: [sku, name, cents, in_stock]
      properties: {sku: {type: string}, name: {type: string}, cents: {type: integer}, in_stock: {type: boolean}}
    Order:
      type: object
      required: [id, sku, quantity, cents, state]
      additionalProperties: false
      properties:
        id: {type: integer}
        sku: {type: string}
        quantity: {type: integer}
        cents: {type: integer}
        state: {enum: [paid, declined, cancelled]}
