-- The sales region of each country. The file is sent to the server with the project.
CREATE TABLE countries (country STRING, region STRING, PRIMARY KEY (country))
WITH (connector = 'file', path = '../data/countries.csv');
